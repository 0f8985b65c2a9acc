"""Everything behind an adapter's `shadow=`: the app's store answers, and Ambit only observes."""
