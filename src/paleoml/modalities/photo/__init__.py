"""Microscope photographs, such as those of marks on bone."""
