//! The place of `BudgetLayer` in the stack.
