# Tables 1 and 2: the winner before its snap.
extends: winner
skip: [bbox_snap]
