"""Reading what a site sent: pages, links, forms, fields and sitemaps. Nothing here touches the network."""
