# Build it in the unpacked tarball, whose command needs no other file:
#     docker build -t poolwatch -f share/poolwatch/agent/Dockerfile .
FROM scratch
COPY bin/poolwatch /poolwatch
ENTRYPOINT ["/poolwatch"]
CMD ["scan", "--follow"]
