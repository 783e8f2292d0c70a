"""Sample batches, file discovery, labeling, grouping, findings and quality rules."""
