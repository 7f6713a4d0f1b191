# docs/smart-home/install.md has the steps.
services:
  spkstream:
    build: .
    restart: unless-stopped
    init: true
    # Listeners stay on the host's loopback unless configured, and `allow` sees true addresses.
    network_mode: host
    volumes:
      - voices:/data
      - type: bind
        source: ./config/config.toml
        target: /config/config.toml
        read_only: true
        bind:
          create_host_path: false
      # `devices` would copy only the nodes that exist at the start. A mount also shows a
      # microphone that is plugged in later.
      - /dev/snd:/dev/snd
    device_cgroup_rules: ["c 116:* rw"] # ALSA's major number
    group_add: ["${AUDIO_GID:-29}"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 20s

volumes:
  voices:
