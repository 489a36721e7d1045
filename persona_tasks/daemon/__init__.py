"""The home's one writer: it starts, joins the core and the features, and serves them."""
