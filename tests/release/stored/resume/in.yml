a

b
c
d
