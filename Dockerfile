# Two images. Home Assistant's Supervisor passes BUILD_ARCH, which selects the add-on.
ARG BUILD_ARCH

# Debian, not Home Assistant's Alpine base: onnxruntime has no wheels for musl.
FROM python:3.12-slim-bookworm AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends libportaudio2 \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /source/
COPY spkstream /source/spkstream
RUN pip install --no-cache-dir /source && rm -rf /source

FROM base AS daemon
RUN useradd --system --user-group --create-home spkstream \
    && install -d -m 700 -o spkstream -g spkstream /data \
    && install -D -m 644 /dev/null /config/config.toml
ENV SPKSTREAM_HOME=/data SPKSTREAM_CONFIG=/config/config.toml
USER spkstream
VOLUME /data
HEALTHCHECK --interval=60s --start-period=60s CMD ["spkstream", "status"]
ENTRYPOINT ["spkstream"]
CMD ["run"]

FROM base AS daemon-addon
# Audio comes from the Supervisor's PulseAudio server. pactl detects a change of its source.
RUN apt-get update \
    && apt-get install -y --no-install-recommends libasound2-plugins pulseaudio-utils \
    && rm -rf /var/lib/apt/lists/* \
    && printf 'pcm.!default { type pulse }\nctl.!default { type pulse }\n' > /etc/asound.conf
COPY home-assistant/addon/*.py /addon/
ARG BUILD_ARCH
ARG BUILD_VERSION
LABEL io.hass.type="addon" io.hass.version="$BUILD_VERSION" io.hass.arch="$BUILD_ARCH"
CMD ["python", "/addon/start.py"]

FROM daemon${BUILD_ARCH:+-addon}
