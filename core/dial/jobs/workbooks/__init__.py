"""Reads a table of cases from a workbook: .xlsx, .xls or .ods."""
