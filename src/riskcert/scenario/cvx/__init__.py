"""All that touches CVXPY's internals. tests/scenario/test_cvxpy_contract.py pins each one."""
