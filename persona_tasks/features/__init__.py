"""Each folder holds one feature whole. The core imports none of them."""
