"""Qrels and a run that are small enough to score by eye."""

QRELS = "q1 0 a 1\nq1 0 c 0\nq2 0 z 2\n"
RUN = "q1 Q0 a 1 5000.000000 x\nq1 Q0 b 2 5000.000000 x\n"
