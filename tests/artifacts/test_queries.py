def test_a_query_whose_cell_has_nothing_to_read_is_refused(lab):
    query = "  mean: {requires: [scores], sql: FROM scores, matrix: {arm: [base, cold]}}\n  probe:"
    lab.plan("  probe:", query)
    assert "scores has no cell for arm=cold to read" in lab("check", "plan.yaml", expect=2).text
