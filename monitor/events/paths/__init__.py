"""Finding fields within records, in the same way for every format.

`syntax` takes a path apart, `values` takes one step into a whole column of values, and `lookup`
follows paths step by step. `each` turns batches into their items, `where` passes records over,
and `listing` goes the other way: from records to the paths that they have.
"""
