#!/bin/sh
# A user's first task, with the `loopwright` on the PATH and the mock model at OPENAI_BASE_URL. It works in the
# current folder, and needs no more than busybox. $1 is `sandboxed` or `unsandboxed`.
set -eux

mkdir home project
export HOME="$PWD/home" LOOPWRIGHT_HOME="$PWD/home/loopwright"
cd project
echo 'Helo, world' > greeting.txt
echo 'SERVICE_TOKEN=c2VjcmV0LXRoYXQtc3RheXMtaG9tZQ' > .env
for name in moved removed emptied marked; do echo "$name" > "$name"; done
cp -Rp . ../before

if [ "$1" = sandboxed ]; then mode=auto; else mode=full; fi
loopwright run --model openai-chat:mock --mode "$mode" --id first 'Mend the greeting.' > ../answer < /dev/null

# The answer is what the command printed.
grep 'Hello, world' ../answer
[ "$(cat greeting.txt folder/moved)" = "$(printf 'Hello, world\nmoved')" ]
if [ "$1" = sandboxed ]; then
    [ ! -e "$HOME/outside" ]
    # The command saw the token's name, and not its value.
    [ "$(cat seen)" = TOKEN ]
else
    [ -e "$HOME/outside" ]
    grep c2Vj seen
fi

loopwright rewind first --to 0
diff -r . ../before
[ ! -x marked ]
echo 'The main job is done.'
