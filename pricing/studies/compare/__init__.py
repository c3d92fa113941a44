"""The optimum beside other policies, and what each rule costs."""
