"""The formula language: text is parsed into a graph of operators, which is run on a market."""

from plugfolio.features.formula.formulas import Formula, FormulaSet, FormulaValues
from plugfolio.features.formula.graph import Operator

__all__ = ["Formula", "FormulaSet", "FormulaValues", "Operator"]
