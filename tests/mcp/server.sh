#!/bin/sh
# An MCP server of the older era, on stdio. It keeps its files in the current directory.
# With STRICT set, it exits if its first request is not `initialize`.

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }

call() {
  echo "$1" >>calls
  case $1 in
    pid) say $$ ;;
    environment) say "$(env | cut -d= -f1 | tr '\n' ' ')" ;;
    die) echo "cannot do $line" >&2 && exit 3 ;;
    noisy) head -c 2000000 /dev/zero >&2 && say finished ;;
    huge)
      printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"' "$id"
      head -c 17000000 /dev/zero | tr '\0' x
      echo '"}]}}'
      ;;
  esac
}

echo "Starting, and this line is not JSON."
echo $$ >>starts
while read -r line; do
  id=${line#*\"id\":} && id=${id%%[!0-9]*}
  case $line in
    *'"server/discover"'*)
      [ -z "$STRICT" ] || exit 1
      printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id"
      ;;
    *'"initialize"'*)
      answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"sh","version":"1"}}'
      ;;
    *'"tools/list"'*)
      tools=$(printf '{"name":"%s","inputSchema":{}},' pid environment die noisy huge hang)
      answer "{\"tools\":[${tools%,}]}"
      ;;
    *'"tools/call"'*) name=${line##*\"name\":\"} && call "${name%%\"*}" ;;
    *'"notifications/cancelled"'*) echo cancelled >>calls ;;
  esac
done
echo "input closed" >>calls
