# shellcheck shell=sh
set -eu
[ -d vault/.git ] || git init -q -b main vault
cd vault
exec 9>>.git/peaclaw.lock
flock 9
export GIT_AUTHOR_NAME=peaclaw GIT_COMMITTER_NAME=peaclaw GIT_SSH_COMMAND="ssh -i '$HOME/.ssh/vault'"

sync() {
    # What a power cut may have left.
    rm -f .git/index.lock
    [ ! -e .git/MERGE_HEAD ] || git merge --abort
    if [ "$(git --no-optional-locks status --porcelain)" ]; then
        git add -A
        git commit -qm 'Save notes'
    fi
    git remote | grep -q . || { echo 'Kept on this device only: no remote is connected.' && return; }
    branch=$(git branch --show-current)
    git fetch -q --no-write-fetch-head --no-auto-gc origin || { echo 'Kept here, but not synced.' && exit 2; }
    theirs=$(git rev-parse -q --verify "origin/$branch" || true)
    [ "$theirs" != "$(git rev-parse -q --verify HEAD || true)" ] || return 0
    if [ "$theirs" ] && ! git merge -q --no-edit --allow-unrelated-histories "$theirs" >/dev/null; then
        git diff --name-only --diff-filter=U
        git merge --abort
        echo 'Not synced: both sides changed those files. Nothing is lost.' && exit 2
    fi
    git push -q origin HEAD || exit 2
}

case ${1-}:$# in
key:1)
    [ -f ~/.ssh/vault ] || { mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -C peaclaw -f ~/.ssh/vault; }
    cat ~/.ssh/vault.pub
    ;;
connect:2)
    refs=$(git ls-remote --symref -- "$2" HEAD)
    branch=$(echo "$refs" | sed -n 's|^ref: refs/heads/\(.*\)\tHEAD|\1|p')
    git config remote.origin.url "$2"
    git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
    git branch -M "${branch:-main}"
    # Where both sides changed a note, both texts stay.
    echo '*.md merge=union' >.git/info/attributes
    sync
    echo Connected.
    ;;
save:3)
    name=$(printf %s "$2" | tr -s '/\\:*?"<>|#^[:cntrl:] ' ' ' | head -c 150 | iconv -cf utf8 -t utf8 | sed 's/^[. ]*//; s/[. ]*$//')
    file=Inbox/${name:-Note}.md
    mkdir -p Inbox
    printf '%s\n%s\n\n' "$(date '+%F %R')" "$3" >>"$file"
    echo "Saved in $file."
    sync
    ;;
sync:1) sync ;;
*) echo 'See SKILL.md for the verbs.' && exit 2 ;;
esac
