module example.org/shapes

go 1.19

require example.org/group v0.0.0

replace example.org/group => ./group
