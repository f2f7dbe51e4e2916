"""Has schemathesis send any bytes as a body of records."""

import schemathesis

schemathesis.serializer.alias("application/vnd.barelog.records", "application/octet-stream")
