apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
clusterDNS: [10.0.0.3]
runtimeRequestTimeout: 10m
# A mounted volume's new size is noticed this often. The default is a minute.
syncFrequency: 10s
