"""Small tools that know nothing of crawling: a steady clock, threads, and text for people."""
