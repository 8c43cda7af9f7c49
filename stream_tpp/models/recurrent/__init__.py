"""The recurrent marked point process: a GRU that is trained as the events come."""
