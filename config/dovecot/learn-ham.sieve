require ["copy", "environment", "imapsieve", "regex", "special-use", "variables", "vnd.dovecot.pipe"];

# Deleting spam, or keeping it in another folder for spam, does not make it ham.
# A name counts at any level, so this also covers INBOX.Trash and Trash/2024.
if environment :regex "imap.mailbox" [
  "(^|[./])(Trash|Bin|Deleted|Deleted (Items|Messages)|Recycle Bin|Wastebasket|EXPUNGED)($|[./])",
  "(^|[./])(Papierkorb|Gelöschte (Elemente|Objekte)|Corbeille|Éléments supprimés)($|[./])",
  "(^|[./])(Papelera|Elementos eliminados|Cestino|Posta eliminata|Lixeira|Lixo|Itens Excluídos)($|[./])",
  "(^|[./])(Prullenbak|Prullenmand|Verwijderde items|Papperskorg(en)?|Papirkurv|Roskakori|Kosz|Koš)($|[./])",
  "(^|[./])(Корзина|Удаленные|Удалённые|ゴミ箱|ごみ箱|已删除|已删除邮件|휴지통)($|[./])",
  "(^|[./])(Junk|Junk[ -](E-?)?mail|Spam|Bulk Mail|Courrier indésirable|Correo no deseado|Спам)($|[./])"
] {
  stop;
}

# The same holds for a mailbox of any name with one of these special-use attributes (RFC 6154).
if environment :matches "imap.mailbox" "*" {
  if anyof (specialuse_exists "${1}" "\\Trash", specialuse_exists "${1}" "\\Junk") {
    stop;
  }
}

if environment :matches "imap.user" "*" {
  pipe :copy "spamfilter-mark" ["ham", "${1}"];
}
