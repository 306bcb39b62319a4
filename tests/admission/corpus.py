"""Overrides of a runner's pod: valid ones that use most fields, and every small change to each of them."""

import yaml

VALID = yaml.safe_load("""
- metadata: {labels: {acme.com/team: ci}, annotations: {Acme.com/Note: any text}}
- metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/runner: runtime/default}}
- metadata: {annotations: {controller.kubernetes.io/pod-deletion-cost: "10"}}
- spec: {activeDeadlineSeconds: 60, hostname: a, subdomain: b, restartPolicy: OnFailure, enableServiceLinks: false}
- spec: {os: {name: linux}, readinessGates: [{conditionType: acme.com/up}], schedulingGates: [{name: acme.com/quota}]}
- spec: {imagePullSecrets: [{name: pull}], shareProcessNamespace: true, terminationGracePeriodSeconds: 5}
- spec: {hostAliases: [{ip: 10.0.0.1, hostnames: [git.acme.com]}], nodeSelector: {acme.com/disk: ssd}}
- spec:
    dnsPolicy: None
    dnsConfig: {nameservers: [10.0.0.2], searches: [acme.com], options: [{name: ndots, value: "2"}]}
- spec: {priority: 0, preemptionPolicy: PreemptLowerPriority}
- spec: {resources: {limits: {memory: 8Gi}, requests: {cpu: 4}}}
- spec:
    resourceClaims: [{name: gpu, resourceClaimTemplateName: gpus}]
    containers: [{name: runner, resources: {claims: [{name: gpu}]}}]
- spec: {tolerations: [{key: a, operator: Equal, value: b, effect: NoExecute, tolerationSeconds: 5}]}
- spec: {tolerations: [{key: a, operator: Exists}]}
- spec:
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [{key: a, operator: In, values: [b]}, {key: c, operator: Gt, values: ["1"]}]
              matchFields: [{key: metadata.name, operator: In, values: [node]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: a, operator: NotIn, values: [b]}]}}
- spec:
    affinity:
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              namespaces: [a]
              matchLabelKeys: [d]
              labelSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: Exists}]}
- spec:
    topologySpreadConstraints:
      - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, minDomains: 2, nodeTaintsPolicy: Honor}
- spec:
    securityContext:
      runAsUser: 1001
      supplementalGroups: [121]
      fsGroupChangePolicy: OnRootMismatch
      supplementalGroupsPolicy: Merge
      sysctls: [{name: net.ipv4.tcp_keepalive_time, value: "60"}]
      seccompProfile: {type: Localhost, localhostProfile: ci.json}
      seLinuxOptions: {type: container_t, level: s0}
- spec:
    containers:
      - name: runner
        securityContext:
          {runAsGroup: 0, privileged: false, allowPrivilegeEscalation: false, procMount: Default,
           capabilities: {add: [CHOWN], drop: [ALL]}, appArmorProfile: {type: RuntimeDefault}}
- spec:
    containers:
      - {name: runner, command: [sh], args: [a], workingDir: /a, imagePullPolicy: Always, tty: true,
         terminationMessagePolicy: File, resizePolicy: [{resourceName: cpu, restartPolicy: NotRequired}]}
- spec:
    containers:
      - name: runner
        resources: {limits: {cpu: 1.5, memory: 8Gi, ephemeral-storage: 30Gi, hugepages-2Mi: 4Mi}}
- spec:
    containers:
      - name: side
        image: a
        resources: {requests: {cpu: 100m, acme.com/dongle: 1}, limits: {cpu: 1, acme.com/dongle: 1}}
- spec:
    containers:
      - name: runner
        ports: [{name: http, containerPort: 80, protocol: TCP, hostPort: 0}, {name: dns, containerPort: 53}]
- spec:
    containers:
      - name: runner
        env:
          - {name: A, value: b}
          - {name: B, valueFrom: {secretKeyRef: {name: a, key: b, optional: true}}}
          - {name: C, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: "metadata.labels['a']"}}}
          - {name: D, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
        envFrom: [{prefix: A_, configMapRef: {name: a}}]
- spec:
    containers:
      - name: runner
        livenessProbe: {exec: {command: [a]}, successThreshold: 1, terminationGracePeriodSeconds: 1}
        readinessProbe: {httpGet: {port: http, path: /, scheme: HTTP, httpHeaders: [{name: A, value: b}]}}
        startupProbe: {grpc: {port: 80}, periodSeconds: 2}
        lifecycle: {preStop: {sleep: {seconds: 5}}, postStart: {tcpSocket: {port: 80}}}
- spec:
    initContainers: [{name: side, image: a, restartPolicy: Always, startupProbe: {tcpSocket: {port: 80}}}]
- spec:
    volumes: [{name: a, emptyDir: {medium: Memory, sizeLimit: 1Gi}}]
    containers:
      - name: runner
        volumeMounts:
          - {name: a, mountPath: /a, subPath: b, readOnly: true, recursiveReadOnly: Enabled, mountPropagation: None}
- spec:
    volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]
    containers: [{name: runner, volumeDevices: [{name: a, devicePath: /dev/a}]}]
- spec:
    volumes:
      - {name: a, secret: {secretName: a, defaultMode: 256}}
      - {name: b, configMap: {name: a, items: [{key: a, path: b, mode: 420}]}}
      - {name: c, nfs: {server: nfs.acme.com, path: /a}}
      - {name: d, csi: {driver: secrets-store.csi.k8s.io, volumeAttributes: {a: b}}}
- spec:
    volumes:
      - name: a
        ephemeral:
          volumeClaimTemplate:
            metadata: {labels: {a: b}}
            spec:
              {accessModes: [ReadWriteOnce], storageClassName: gp3, volumeMode: Filesystem,
               resources: {requests: {storage: 1Gi}}}
- spec:
    volumes:
      - name: a
        projected:
          sources:
            - serviceAccountToken: {path: token, audience: vault, expirationSeconds: 600}
            - secret: {name: a, items: [{key: a, path: a}]}
            - downwardAPI:
                items:
                  - {path: b, fieldRef: {fieldPath: metadata.labels}}
                  - {path: c, resourceFieldRef: {containerName: runner, resource: limits.cpu}}
""")

# What no single change above gives. Each is a `spec`, or with `runner` the fields of that container.
ODD = yaml.safe_load("""
- volumes: [{name: a, hostPath: {path: /a, type: Directory}}]
- volumes: [{name: a, hostPath: {path: /a/../b}}]
- volumes: [{name: a, hostPath: {path: /a, type: Folder}}]
- volumes: [{name: a, emptyDir: {}, secret: {secretName: a}}]
- volumes: [{name: a, projected: {sources: [{secret: {name: a}, configMap: {name: a}}]}}]
- volumes: [{name: runner, emptyDir: {}}]
- volumes: [{name: var-run, emptyDir: {}}]
- volumes: [{name: work, emptyDir: {}}]
- securityContext: {seccompProfile: {type: Unconfined}}
- securityContext: {appArmorProfile: {type: Unconfined}}
- securityContext: {seLinuxOptions: {type: spc_t}}
- securityContext: {seLinuxOptions: {user: system_u}}
- securityContext: {seLinuxOptions: {role: system_r}}
- securityContext: {windowsOptions: {hostProcess: true}}
- securityContext: {sysctls: [{name: net.core.somaxconn, value: "1"}]}
- securityContext: {sysctls: [{name: net.ipv4.tcp_notsent_lowat, value: "1"}]}
- securityContext: {sysctls: [{name: net.ipv4.tcp_rmem, value: "1"}, {name: net.ipv4.tcp_rmem, value: "2"}]}
- {hostUsers: false, runner: {securityContext: {procMount: Unmasked}}}
- {priority: 5}
- {preemptionPolicy: Never}
- {overhead: {cpu: 1}}
- {os: {name: windows}}
- {resources: {limits: {memory: 1Gi}}}
- {resources: {limits: {ephemeral-storage: 99Gi}}}
- {resources: {limits: {memory: 8Gi}}, runner: {resources: {limits: {memory: 9Gi}}}}
- dnsConfig: {nameservers: [10.0.0.1, 10.0.0.2, 10.0.0.3, 10.0.0.4]}
- dnsConfig: {nameservers: ["fd00::1"], searches: [acme.com., _srv.acme.com]}
- tolerations: [{key: a, operator: Exists, value: b}]
- topologySpreadConstraints: [&spread {maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway}, *spread]
- initContainers: [{name: a, image: a}, {name: a, image: b}]
- {initContainers: [{name: a, image: a}], containers: [{name: a, image: a}]}
- initContainers: [{name: a, image: a, lifecycle: {preStop: {exec: {command: [a]}}}}]
- containers: [{name: a, image: a, volumeMounts: [{name: work, mountPath: /a}, {name: work, mountPath: /a}]}]
- containers: [{name: a, image: a, volumeMounts: [{name: eks-runners-ca, mountPath: /a}]}]
- runner: {restartPolicy: Always}
- runner: {securityContext: {privileged: true}}
- runner: {securityContext: {privileged: true, allowPrivilegeEscalation: false}}
- runner: {securityContext: {capabilities: {add: [NET_RAW]}}}
- runner: {securityContext: {procMount: Unmasked}}
- runner: {securityContext: {seccompProfile: {type: Unconfined}}}
- runner: {ports: [{containerPort: 80, hostPort: 80}]}
- runner: {ports: [{containerPort: 80, hostPort: 80}, {containerPort: 81, hostPort: 80}]}
- runner: {ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53}]}
- runner: {ports: [{containerPort: 80, name: a}, {containerPort: 81, name: a}]}
- runner: {livenessProbe: {httpGet: {port: 80, host: acme.com}}}
- runner: {livenessProbe: {httpGet: {port: "80"}}}
- runner: {livenessProbe: {httpGet: {port: 80}, exec: {command: [a]}}}
- runner: {readinessProbe: {tcpSocket: {port: 80}, successThreshold: 2}}
- runner: {readinessProbe: {tcpSocket: {port: 80}, terminationGracePeriodSeconds: 2}}
- runner: {lifecycle: {preStop: {httpGet: {port: 80}}}}
- runner: {lifecycle: {postStart: {tcpSocket: {port: 80, host: acme.com}}}}
- runner: {env: [{name: A, value: b, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]}
- runner: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.labels}}}]}
- runner: {env: [{name: A, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]}
- runner: {envFrom: [{secretRef: {name: a}, configMapRef: {name: a}}]}
- runner: {resources: {limits: {gpu: 1}}}
- runner: {resources: {limits: {acme.com/dongle: 0.5}}}
- runner: {resources: {limits: {ephemeral-storage: 1Gi}}}
- runner: {resources: {limits: {memory: 8GB}}}
- runner: {resources: {limits: {memory: 8e9, cpu: "2e0"}}}
- runner: {resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}
- runner: {volumeMounts: [{name: work, mountPath: /runner}]}
- runner: {volumeMounts: [{name: work, mountPath: /run}]}
- runner: {volumeMounts: [{name: work, mountPath: /a, mountPropagation: Bidirectional}]}
- runner: {volumeMounts: [{name: work, mountPath: /a, subPath: a, subPathExpr: a}]}
- runner: {volumeMounts: [{name: var-run, mountPath: /a}]}
- runner: {volumeDevices: [{name: work, devicePath: /dev/a}]}
- runner: {volumeMounts: [{name: work, mountPath: /a, recursiveReadOnly: Enabled}]}
- runner: {envFrom: [{prefix: A_}]}
- runner: {env: [{name: A, valueFrom: {resourceFieldRef: {resource: limits.cpu, divisor: 1Mi}}}]}
- runner: {resources: {limits: {acme.com/a b: 1}}}
- runner: {resources: {limits: {hugepages-2Mi: 3Mi}}}
- runner: {resources: {requests: {acme.com/dongle: 1}}}
- runner: {startupProbe: {tcpSocket: {port: 80}, successThreshold: 2}}
- runner: {securityContext: {seccompProfile: {type: Localhost}}}
- containers: [{name: a, image: a, resources: {limits: {hugepages-2Mi: 4Mi}}}]
- dnsPolicy: None
- volumes: [{name: a, emptyDir: {sizeLimit: -1Gi}}]
- volumes:
    - name: a
      ephemeral:
        volumeClaimTemplate:
          spec: {accessModes: [ReadWriteOncePod, ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- tolerations: [{key: a, effect: NoSchedule, tolerationSeconds: 5}]
- topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: ScheduleAnyway, minDomains: 2}]
- topologySpreadConstraints: [{maxSkew: 1, topologyKey: a, whenUnsatisfiable: DoNotSchedule, matchLabelKeys: [a]}]
""")
_OTHERS = {str: ("", "Not Valid!", "../a", "/a", "a" * 64, "b", 7), int: (-1, 0, 70_000, 2**32, "7"), float: (-1, "x")}


def odd_pods():
    for spec in ODD:
        runner = {"containers": [{"name": "runner", **spec["runner"]}]} if "runner" in spec else {}
        yield {"spec": {key: value for key, value in spec.items() if key != "runner"} | runner}
    yield {"metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/runner": "unconfined"}}}
    yield {"metadata": {"annotations": {"container.apparmor.security.beta.kubernetes.io/a": "runtime/default"}}}
    yield from ({"metadata": {"annotations": odd}} for odd in ({"a b": "c"}, {"a": "b" * 2**18}))
    for kind, key, operator, values in (
        ("matchExpressions", "a", "In", []),
        ("matchExpressions", "a", "Exists", ["b"]),
        ("matchFields", "metadata.name", "In", ["Not Valid!"]),
    ):
        term = {kind: [{"key": key, "operator": operator, "values": values}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        yield {"spec": {"affinity": {"nodeAffinity": required}}}


def changes(value):
    """The value with one thing left out, misspelt, emptied, repeated or replaced."""
    if isinstance(value, dict):
        for key, item in value.items():
            rest = {name: each for name, each in value.items() if name != key}
            yield from (rest, rest | {f"{key}_": item})
            yield from (value | {key: other} for other in changes(item))
    elif isinstance(value, list):
        yield from ([], value + value[-1:], {"a": "b"})
        for index, item in enumerate(value):
            yield from ([*value[:index], other, *value[index + 1 :]] for other in changes(item))
    else:
        yield from (not value, "true") if isinstance(value, bool) else _OTHERS[type(value)]
