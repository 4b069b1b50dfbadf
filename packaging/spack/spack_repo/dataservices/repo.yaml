repo:
  namespace: dataservices
  api: v2.0
