"""Pages built by JavaScript. The browser has no network of its own: `Client.fetch` answers each of its requests."""
