from autotune.report import cells, table


def test_a_terminal_table_aligns_numbers_right_and_leaves_out_empty_columns():
    rows = [
        {"Class": "cat", "AP": cells.score(0.0), "Peak": cells.size(None), "Note": "fits"},
        {"Class": "terrier", "AP": cells.score(None), "Peak": cells.size(None), "Note": ""},
    ]
    assert cells.table_lines(rows) == [
        "Class       AP  Note",
        "cat      0.000  fits",
        "terrier      -  -",
    ]


def test_a_csv_file_keeps_integers_whole_rounds_floats_and_escapes_formulas():
    rows = [{"bytes": 12_345_678_901, "ap": 1 / 3, "name": " =1,2"}, {"bytes": None, "ap": -0.5}]
    text = table.csv_text(rows, ("bytes", "ap", "name"))
    assert text == 'bytes,ap,name\n12345678901,0.333333,"\' =1,2"\n,-0.5,\n'
