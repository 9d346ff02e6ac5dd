"""`prevmon report` and `GET /api/v1/report`: estimates by day, week, month or quarter.

`selection` chooses the periods, `rows` estimates them, and `reading` runs both for each monitor.
`document` puts the rows into words, tables and charts, which `rendering` writes out.
"""
