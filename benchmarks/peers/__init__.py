"""The engines that streamgom is compared with. Each runs as a process of its own."""
