"""Which rule, step, plan and shot count?"""
