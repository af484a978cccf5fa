# Gives kagent's agents ekiden's tools. Its fields were checked against kagent's v1alpha2 types; it has not been applied.
#
#   ekiden serve --listen 0.0.0.0:7421 --allow-host ekiden.kagent.svc
#   kubectl -n kagent create secret generic ekiden-token \
#     --from-literal=authorization="Bearer $(ekiden token create kagent --role worker --board shop)"
#
# The token is the identity, so make one of these, with its own token, for each agent that should hold its own claims.
apiVersion: kagent.dev/v1alpha2
kind: RemoteMCPServer
metadata:
  name: ekiden
  namespace: kagent
spec:
  description: A durable task board, with checkpoints and handoffs
  protocol: STREAMABLE_HTTP
  url: http://ekiden.kagent.svc:7421/mcp
  # A call waits for up to 50 s by default.
  timeout: 60s
  headersFrom:
    - name: Authorization
      valueFrom:
        type: Secret
        name: ekiden-token
        key: authorization
