# What sandboxd needs of a cluster: kubectl apply --filename kubernetes/sandboxd.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: sandboxd
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The daemon's identity. Sandboxes get no token, of this account or of any other.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandboxd
  namespace: sandboxd
automountServiceAccountToken: false
---
# It reaches every pod of the namespace, so keep nothing else there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandboxd
  namespace: sandboxd
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get] # over a WebSocket, an exec is a GET
  - apiGroups: [""]
    resources: [persistentvolumeclaims] # for --keep and "disk"
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandboxd
  namespace: sandboxd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandboxd
subjects:
  - kind: ServiceAccount
    name: sandboxd
    namespace: sandboxd
---
# A cluster accepts this whether or not its network plugin enforces it. `sandboxctl doctor` tells.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sandboxd-deny-all
  namespace: sandboxd
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/managed-by: sandboxd
  policyTypes: [Ingress, Egress]
