"""Do the samples look like the data?"""
