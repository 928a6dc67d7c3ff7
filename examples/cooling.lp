\ Cooling for two server halls, in kW. A shared chiller sends its output to either, at a cost.
Minimize
 cost: 100 east + 100 west + 130 shared + 2 sent_east + 2 sent_west
Subject To
 east_kw: east + sent_east >= 200
 west_kw: west + sent_west >= 150
 split: sent_east + sent_west - shared <= 0
Bounds
 shared <= 120
End
