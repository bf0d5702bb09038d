def test_explain_reads_standard_input(autotune):
    code, document, _ = autotune("explain", "-", stdin="step 1\nKilled\n")
    assert (code, document["cause"], document["evidence"]) == (0, "host_oom", ["line 2: Killed"])
