module example.org/group

go 1.19
