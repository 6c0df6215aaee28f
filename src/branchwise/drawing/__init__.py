"""Pictures and charts. Geometry comes first and rendering second.

An `outline` (of a `learned` tree, or of `decisions`) gives each node as a measured cell. `folding`
chooses the nodes to show, `tidy` places them, and `page` adds a title, a key and notes. The result
is a `scene` of plain shapes, which the `formats` only write out.
"""
