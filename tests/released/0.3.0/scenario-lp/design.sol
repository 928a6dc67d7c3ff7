=obj= 49250.0 riskcert
east 272.9
west 219.6
shared 0.0
sent_east 0.0
sent_west 0.0
