"""From a frame and a formula to blocks of basis rows. The only code that imports patsy."""
