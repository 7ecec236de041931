"""Sources of observations: directories, S3 prefixes, HTTP and SQL."""
