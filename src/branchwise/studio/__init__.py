"""A local page for learning trees and building decisions.

The page holds the user's work: a recipe for a model, or a problem's YAML. Each call sends it whole,
so the server keeps only files and what can be worked out again, and tabs cannot disturb each other.
"""
