"""Two papers that classify photographs of marks on bone, whose methods run on any image library."""
