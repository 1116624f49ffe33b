"""Does another card make the same network right?"""
