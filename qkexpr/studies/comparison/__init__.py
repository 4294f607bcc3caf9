"""Which ansatz?"""
