"""Reading results back: paging, printing and export."""
