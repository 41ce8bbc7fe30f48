# Variables: unit, source, path, port and batch.
- hosts: all
  serial: "{{ batch }}"
  max_fail_percentage: 0
  gather_facts: false
  become: true
  tasks:
    - name: Copy the program
      ansible.builtin.copy:
        src: "{{ source }}"
        dest: "{{ path }}"
        mode: "0755"
      notify: roll
  handlers:
    - name: Restart
      listen: roll
      ansible.builtin.systemd:
        name: "{{ unit }}"
        state: restarted
    # Faster than uri with until, which retries only in whole seconds.
    - name: Wait for HTTP 200
      listen: roll
      ansible.builtin.raw: timeout 30 sh -c 'until curl -fs http://127.0.0.1:{{ port }}/; do sleep 0.05; done'
