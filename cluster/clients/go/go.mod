module barelog

go 1.26
