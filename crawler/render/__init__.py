"""Pages built by JavaScript.

The browser has no network of its own: `Client.fetch` answers each of its requests. `browser` runs
Chromium, `tab` builds one page in it, and `traffic` answers that page's requests, with the help of
`assets` (scripts and styles that tabs share) and `cookies`.
"""
