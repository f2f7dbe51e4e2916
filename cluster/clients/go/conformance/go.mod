module barelog/conformance

go 1.26

require barelog v0.2.0

replace barelog => ../
