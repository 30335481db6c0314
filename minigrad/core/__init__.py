"""What every operator stands on: dtypes, devices, memory, graph nodes, dispatch, views and writes."""
