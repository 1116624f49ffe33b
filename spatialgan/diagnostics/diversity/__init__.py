"""Do the samples differ from each other, and from the data, as they should?"""
